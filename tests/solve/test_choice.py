"""What `check` says of the choice of engine."""

import pytest

from neuralpde.errors import InputError
from neuralpde.solve.checks import check
from tests.solve.support import described

STRING = {"x": [0, 1]}, ["-u'' = k*u"], ["u = 0 on boundary", "u'(0) = 1"]


def test_check_refuses_what_the_run_would():
    config = described(*STRING, fit={"k": {"guess": 0, "modes": 3}}, settings={"network": {"kind": "dgm"}})
    with pytest.raises(InputError, match="'modes' is not supported with a network"):
        check(config.problem, config.settings)
