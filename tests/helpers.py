import pandas as pd
import torch

from synthehr.privacy.accountant import Budget
from synthehr.privacy.cohort import Cohort
from synthehr.privacy.gate import Gate
from synthehr.sensitivity.policy import built_in_policy
from synthehr.sensitivity.scoring import Scorer
from synthehr.tables.reading import load_table


def open_gate(frame, key=None, tiered=False, epsilon=1.0, device="cpu", steps=20):
    policy = built_in_policy()
    budget = Budget(epsilon=epsilon, delta=1e-6, shares=policy.shares() if tiered else (1.0,))
    scorer = Scorer(policy, [name for name in frame if name != key])
    gate = Gate(Cohort.of_table(load_table(frame), key, scorer, tiered, torch.device(device)), budget)
    gate.count()
    gate.commit(noisy_count=1000, critic_share=0.1, batch=100, steps=steps)
    return gate


def with_rows(frame, rows):
    return pd.concat([frame.astype(object), pd.DataFrame(rows, dtype=object)], ignore_index=True)
