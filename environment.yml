# conda-forge's cppyy, which comes built. The CUDA compilers come from pip.
name: cppyy-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cppyy=3.5
  - gxx=14
  - pyelftools
  - pip
  - pip:
      - --editable .[cu13]
