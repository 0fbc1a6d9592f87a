# From the checkout: conda env create -f environment.yml
name: diagtools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.10,<3.14
  - jupyterlab
  - ipywidgets
  - markdown-it-py>=3
  - anywidget
  - pytorch
  - nvidia-ml-py
  - matplotlib-base
  - py-spy
  - uv
  - huggingface_hub
  - pip
  - pip:
      - flashinfer-python; sys_platform == "linux"  # what it requires has no wheel for another system
      - --editable .[replay]
