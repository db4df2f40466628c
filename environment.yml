# conda env create -f environment.yml && conda activate fairdialog
name: fairdialog
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
