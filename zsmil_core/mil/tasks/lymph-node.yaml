# Metastatic carcinoma in a lymph node, or none.
classes:
  Metastasis:
    - metastatic carcinoma in a lymph node
    - a lymph node with a deposit of carcinoma
    - breast carcinoma that has spread to a lymph node
    - nests of malignant epithelial cells among lymphocytes
    - metastatic adenocarcinoma replacing lymphoid tissue
  Benign:
    - a normal lymph node
    - benign lymphoid tissue
    - a reactive lymph node with germinal centres
    - sheets of small mature lymphocytes
    - lymph node sinuses filled with histiocytes
negative: Benign
background:
  - fat around a lymph node
  - the fibrous capsule of a lymph node
  - blood vessels and red blood cells
  - tissue burnt by cautery
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
