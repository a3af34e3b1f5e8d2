# The three main kinds of renal cell carcinoma.
classes:
  CCRCC:
    - clear cell renal cell carcinoma
    - clear cell carcinoma of the kidney
    - conventional renal cell carcinoma
    - clear cell renal cell carcinoma in nests between thin vessels
  PRCC:
    - papillary renal cell carcinoma
    - papillary carcinoma of the kidney
    - renal cell carcinoma with papillae and fibrovascular cores
    - papillary renal cell carcinoma with foamy macrophages
  CHRCC:
    - chromophobe renal cell carcinoma
    - chromophobe carcinoma of the kidney
    - chromophobe renal cell carcinoma with perinuclear halos
    - chromophobe renal cell carcinoma with sharp cell borders and wrinkled nuclei
background:
  - normal kidney cortex with glomeruli and tubules
  - normal kidney medulla
  - fat around the kidney
  - a fibrous capsule with no tumour cells
  - chronic inflammation with many lymphocytes
  - necrotic debris
  - haemorrhage
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
