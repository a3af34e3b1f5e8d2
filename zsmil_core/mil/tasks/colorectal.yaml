# The kind of tissue in a colorectal section or region.
classes:
  Adenocarcinoma:
    - colorectal adenocarcinoma
    - invasive adenocarcinoma of the colon
    - irregular malignant glands of colorectal cancer
  Mucosa:
    - normal colonic mucosa
    - benign mucosa of the large bowel
    - evenly spaced colonic crypts with goblet cells
  Stroma:
    - desmoplastic stroma
    - fibrous stroma around a colorectal cancer
    - tumour stroma with fibroblasts and collagen
  Muscle:
    - smooth muscle
    - the muscularis propria of the colon
    - bundles of smooth muscle in the bowel wall
  Lymphocytes:
    - a lymphoid aggregate
    - densely packed lymphocytes
    - a lymphoid follicle in the bowel wall
  Mucus:
    - pools of mucus
    - extracellular mucin
    - pale mucin with few cells
  Fat:
    - adipose tissue
    - fat around the colon
    - mature fat cells
  Debris:
    - necrotic debris
    - necrosis with fragments of nuclei
    - dead tissue and cell debris
background:
  - blood vessels and red blood cells
  - empty glass
  - tissue burnt by cautery
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
