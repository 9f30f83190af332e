"""Run folders whose true costs are known, stored through the product's own store."""

import numpy as np

from runner.store.folder import create_folder
from runner.worker.records import pack
from tests.support import plan

DEVICE = {
    "platform_name": "Made up",
    "device_name": "model",
    "device_type": "gpu",
    "device_slot": "m:0",
}
DEVICE |= {"device_id": "m:0", "compute_units": 100, "max_work_group_size": 1024}


def made_up_run(
    path, words, sample_us, noise=0.01, seed=0, driver="1", host="lab", configs=None, **fields
):
    """`sample_us` takes a cell's config, and gives its sample's length or a failure's reason."""
    generator, planned = np.random.default_rng(seed), plan(*words, f"output={path}", folder=configs)
    device = DEVICE | {"driver_version": driver}
    with create_folder(planned) as folder:
        folder.host(host)["selections"] = {"any": {"devices": [device]}}
        records = []
        for number, task in enumerate(planned.tasks):
            config = task.config
            length = sample_us(config)
            for round_number in range(1 if isinstance(length, str) else task.rounds):
                record = {
                    "task": number,
                    "round": round_number,
                    "host": host,
                    "device": device,
                    "finished": 0,
                }
                if isinstance(length, str):
                    records.append(record | {"status": "error", "reason": length})
                    continue
                times = (
                    1000 * length * generator.lognormal(0, noise) * generator.lognormal(0, 0.01, 21)
                )
                launches = config.batch * (config.sync.window if config.sync.name == "flush" else 1)
                record |= {
                    "status": "ok",
                    "launches": launches,
                    "warmup": 1,
                    "samples": {"total_ns": pack(times)},
                }
                records.append(
                    record | {name: value(round_number) for name, value in fields.items()}
                )
        folder.keep(records)
        folder.write_provenance()
        folder.write_summary()
    return path
