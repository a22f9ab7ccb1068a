"""Does bfloat16 follow float32 where the signal is weakest? Compare one recorded pair of runs."""

import sys

import induction_lab as lab

ONSET, SCORE, LOSS = 0.1, 0.05, 0.001  # the most that they may differ: a share, z, and nats

config = lab.Config(alpha=10, init="torch", stop_at_onset=True)
exact, fast = lab.sweep(
    [config.replace(precision=name) for name in ("float32", "bfloat16")], weights=False
)
gap = (exact.metrics.set_index("step") - fast.metrics.set_index("step")).abs().max()
print(f"Onset: step {exact.onset} in float32, step {fast.onset} in bfloat16")
print(
    f"Largest gap at any step: {gap.induction_score:.4f} in z, {gap.unseen_loss:.5f} nats in loss"
)
follows = (
    exact.onset is not None
    and fast.onset is not None
    and abs(fast.onset / exact.onset - 1) <= ONSET
    and gap.induction_score <= SCORE
    and gap.unseen_loss <= LOSS
)
sys.exit(0 if follows else "bfloat16 does not follow float32")
