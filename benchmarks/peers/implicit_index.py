"""Ten items for each user by implicit's ALS, exactly and by its index: implicit_index.py FOLDER SETTINGS.

FOLDER/pairs.npz is the training matrix. The lists go to FOLDER, and the CPU seconds of each way are printed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from implicit.als import AlternatingLeastSquares
from implicit.ann.faiss import FaissModel
from scipy import sparse
from threadpoolctl import threadpool_limits

folder, seconds = Path(sys.argv[1]), {}
pairs = sparse.csr_matrix(sparse.load_npz(folder / "pairs.npz"))
with threadpool_limits(1):
    als = AlternatingLeastSquares(random_state=0, use_gpu=False, num_threads=1, **json.loads(sys.argv[2]))
    indexed = FaissModel(als, approximate_similar_items=False, use_gpu=False)
    indexed.fit(pairs, show_progress=False)
    for name, model in (("exact", als), ("index", indexed)):
        started = time.process_time()
        items = model.recommend(np.arange(pairs.shape[0]), pairs, N=10)[0]
        seconds[name] = time.process_time() - started
        np.save(folder / f"{name}.npy", items)
print(json.dumps(seconds))
