"""Impute a table with miceforest in its venv, and print the run time in seconds."""

import json
import sys
import time

import miceforest
import numpy as np
import pandas as pd

if __name__ == "__main__":
    input_path = sys.argv[1]
    output_path = sys.argv[2]
    options = json.loads(sys.argv[3])
    table = pd.DataFrame(np.load(input_path)).rename(columns="v{}".format)
    start = time.perf_counter()
    kernel = miceforest.ImputationKernel(table, options["n_draws"], random_state=options["seed"])
    kernel.mice(options["n_iterations"])
    draws = [kernel.complete_data(k).to_numpy() for k in range(options["n_draws"])]
    print(time.perf_counter() - start)
    np.save(output_path, draws)
