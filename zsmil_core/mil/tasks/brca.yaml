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
background:
  - normal breast ducts and lobules
  - fat of the breast
  - fibrous breast stroma with no tumour cells
  - ductal carcinoma in situ
  - chronic inflammation with many lymphocytes
  - necrotic debris
  - blood vessels and red blood cells
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
