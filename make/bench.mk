PEERS := .venv-peers/.installed
PEERS_PYTHON := .venv-peers/bin/python

.PHONY: references bench bench-race bench-networks bench-fronts bench-prices bench-parts bench-scaling bench-growth bench-commands bench-phases bench-step bench-fractional bench-dimensions gpu

references: $(ENV)
	$(PYTHON) -m benchmarks.references

$(PEERS): benchmarks/peers/requirements.txt
	test -x $(PEERS_PYTHON) || python3 -m venv .venv-peers
	$(PEERS_PYTHON) -m pip install --quiet --requirement $<
	touch $@

# One at a time whatever -j says, since they are timed.
bench:
	$(MAKE) --jobs=1 --keep-going bench-race bench-networks bench-fronts bench-prices bench-parts bench-scaling bench-growth bench-commands bench-phases bench-step bench-fractional bench-dimensions acceptance

# For a part of it: make bench-race RACE='--problems transport burgers --seeds 0 --seconds 20'
bench-race: $(ENV) $(PEERS)
	$(PYTHON) -m benchmarks.race $(RACE)

.venv-ngsolve/bin/python:
	python3 -m venv .venv-ngsolve
	$@ -m pip install --quiet numpy ngsolve==6.2.2608

.venv-dedalus/bin/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-dedalus --channel conda-forge dedalus=3.0.5 openmpi

bench-parts: $(ENV) .venv-ngsolve/bin/python .venv-dedalus/bin/python
	$(PYTHON) -m benchmarks.parts $(ARGS)

bench-scaling: $(ENV)
	$(PYTHON) -m benchmarks.parts.scaling $(ARGS)

.venv-fipy/bin/python:
	python3 -m venv .venv-fipy
	$@ -m pip install --quiet fipy==4.0.3

bench-fronts: $(ENV) .venv-fipy/bin/python
	$(PYTHON) -m benchmarks.fronts $(ARGS)

bench-prices: $(ENV)
	$(PYTHON) -m benchmarks.prices $(ARGS)

bench-networks: $(ENV) references
	$(PYTHON) -m benchmarks.networks $(ARGS)

bench-growth: $(ENV)
	$(PYTHON) -m benchmarks.growth $(ARGS)

bench-commands: $(ENV)
	$(PYTHON) -m benchmarks.commands $(ARGS)

bench-phases: $(ENV)
	$(PYTHON) -m benchmarks.phases $(ARGS)

bench-step: $(ENV)
	$(PYTHON) -m benchmarks.step

bench-fractional: $(ENV) $(PEERS)
	$(PYTHON) -m benchmarks.fractional $(PEERS_PYTHON)

bench-dimensions: $(ENV)
	$(PYTHON) -m benchmarks.dimensions

# With JAX_PLATFORMS set, a missing GPU is an error, where JAX would otherwise use the CPU.
ON_GPU := JAX_PLATFORMS=cuda,cpu XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON)

gpu: $(ENV) references
	$(PYTHON) -m pip install --quiet --editable '.[cuda]'
	$(ON_GPU) -c "import jax; print(jax.devices('gpu'))"
	$(ON_GPU) -m pytest --quiet
	$(ON_GPU) -m benchmarks.acceptance --name gpu --problems burgers heat_10d poisson_100d hjb_100d basket_20d reaction_1000d
	$(ON_GPU) -m benchmarks.phases --name gpu_phases --problems configs --sizes network '10x points' --through command
	$(ON_GPU) -m benchmarks.table1 --device gpu --columns recipe gauss_newton --seeds 0 1 2
