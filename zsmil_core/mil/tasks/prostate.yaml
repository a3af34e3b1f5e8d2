# Adenocarcinoma in the prostate, or none.
classes:
  Cancer:
    - prostatic adenocarcinoma
    - acinar adenocarcinoma of the prostate
    - prostate cancer in small crowded glands with prominent nucleoli
    - prostate cancer in fused and cribriform glands
    - high-grade prostate cancer in sheets and single cells
  Benign:
    - benign prostate tissue
    - normal prostate glands with a basal cell layer
    - benign prostatic hyperplasia
    - large benign prostate glands with corpora amylacea
    - atrophic benign prostate glands
negative: Benign
background:
  - fibromuscular stroma with no glands
  - fat and nerves around the prostate
  - seminal vesicle
  - a fragment of rectal mucosa
  - chronic inflammation with many lymphocytes
  - blood clot
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
