# The two main kinds of non-small cell lung cancer.
classes:
  LUAD:
    - lung adenocarcinoma
    - pulmonary adenocarcinoma
    - invasive adenocarcinoma of the lung
    - lung adenocarcinoma that forms glands
    - lung adenocarcinoma growing in acini and papillae
    - mucin-producing lung adenocarcinoma
  LUSC:
    - lung squamous cell carcinoma
    - pulmonary squamous cell carcinoma
    - invasive squamous cell carcinoma of the lung
    - lung squamous cell carcinoma with keratin pearls
    - lung squamous cell carcinoma with intercellular bridges
    - non-keratinising lung squamous cell carcinoma
background:
  - normal lung with open alveoli
  - normal bronchial epithelium
  - bronchial cartilage
  - fibrous stroma with no tumour cells
  - chronic inflammation with many lymphocytes
  - pigmented macrophages in the lung
  - necrotic debris
  - blood vessels and red blood cells
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
