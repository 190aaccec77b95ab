# conda env create -f environment.yml && conda activate kernel-workbench && pip install --no-deps . nvidia-cutlass
name: kernel-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - anywidget>=0.9.13
  - ipython>=7.34
  - ipywidgets>=7.7.1
  - jupyterlab>=4,<5
  - llvmlite>=0.44
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - nbval>=0.11
  - numpy>=2.0
  - pillow>=10.1
  - platformdirs>=4
  - pyelftools>=0.31
  - tqdm>=4.66
  - traitlets>=5.7
  - webencodings>=0.5.1
  # NVRTC, its headers and CuPy, none of which needs a GPU. The full `cupy` would add 1 GB of maths libraries.
  - cuda-cccl
  - cuda-crt
  - cuda-cudart-dev
  - cuda-nvrtc
  - cuda-pathfinder>=1.3.4
  - cuda-version>=12.8
  - cupy-core>=13.4
  # For whole programs and machine code.
  - cuda-nvcc
  - cuda-nvdisasm
  - gxx
  - libcurand-dev
  - pip
  - pip:
      - tensor-layouts>=0.3.2,<0.4
