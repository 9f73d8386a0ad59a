"""The default expert's test AUC over three seeds. Usage: python -m benchmarks.expert_accuracy DATA RUN"""

import sys
from statistics import mean

import raysys


def main(data: str, run: str) -> None:
    aucs = []
    for seed in (0, 1, 2):
        test = raysys.train(data, run, settings={"seed": seed}, until="expert").metrics["test"]
        auc, loss = (test["scorers"]["expert"][name]["value"] for name in ("auc", "logloss"))
        print(f"seed {seed}: AUC {auc:.4f}, log loss {loss:.4f} on {test['rows']:,} rows", flush=True)
        aucs.append(auc)
    print(f"mean AUC {mean(aucs):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
