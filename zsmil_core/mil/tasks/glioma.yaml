# The three kinds of diffuse glioma in adults.
classes:
  Glioblastoma:
    - glioblastoma
    - IDH-wildtype glioblastoma
    - glioblastoma with palisading necrosis
    - glioblastoma with microvascular proliferation
  Astrocytoma:
    - diffuse astrocytoma
    - IDH-mutant astrocytoma
    - astrocytoma with elongated irregular nuclei in a fibrillary matrix
    - astrocytoma with gemistocytes
  Oligodendroglioma:
    - oligodendroglioma
    - IDH-mutant oligodendroglioma with 1p/19q codeletion
    - oligodendroglioma with round uniform nuclei and clear halos
    - oligodendroglioma with fine branching capillaries and calcification
background:
  - normal cerebral cortex with neurons
  - normal white matter of the brain
  - reactive gliosis with no tumour cells
  - meninges
  - blood clot
  - tissue burnt by cautery
  - tissue that is out of focus
  - marking ink on the tissue
  - a fold in the tissue section
