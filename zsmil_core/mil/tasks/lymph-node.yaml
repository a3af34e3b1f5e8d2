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
