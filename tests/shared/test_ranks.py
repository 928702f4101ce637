"""Five public graphs, shared among one to four ranks."""

from pathlib import Path

import pytest

from support.ranks import run_checks

CHECKS = Path(__file__).with_name("checks_real_graphs.py")


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_give_the_answers_of_one_process(ranks, tmp_path):
    words = "answers,components" + ",depths" * (ranks == 2)
    run_checks(ranks, tmp_path, f"{CHECKS}:reference:{words}")
