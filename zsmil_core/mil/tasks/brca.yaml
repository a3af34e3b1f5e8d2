# The two main kinds of invasive breast carcinoma.
classes:
  IDC:
    - invasive ductal carcinoma of the breast
    - invasive breast carcinoma of no special type
    - infiltrating ductal carcinoma
    - invasive ductal carcinoma in cohesive nests and tubules
  ILC:
    - invasive lobular carcinoma of the breast
    - infiltrating lobular carcinoma
    - invasive lobular carcinoma in single files
    - invasive lobular carcinoma with small discohesive cells
