"""Train a model, first making whatever it lacks. Run again to resume."""

import dataclasses

from bert_jax.cli import command, flags


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("train", __doc__)
    arguments.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
    arguments.add_argument(
        "--dry-run", action="store_true", help="print the config, audit and plan; write nothing"
    )
    arguments.add_argument(
        "--devices", help="for --dry-run: plan for these instead, such as h100-8 or v5e-256"
    )
    cluster = arguments.add_argument_group(
        "several hosts", "Slurm jobs and TPU slices need none of these."
    )
    cluster.add_argument("--coordinator_address", metavar="HOST:PORT", help="of process 0")
    cluster.add_argument("--num_processes", type=int, help="over all hosts")
    cluster.add_argument("--process_id", type=int, help="from 0")
    cluster.add_argument(
        "--join_timeout", type=int, default=300, help="seconds to wait for the other hosts"
    )
    options, settings = flags.parse_with_config(arguments, argv)
    if options.devices and not options.dry_run:
        arguments.error("--devices only plans a run. Add --dry-run, or leave it out.")

    from bert_jax.devices import hosts
    from bert_jax.devices.hardware import tune_process
    from bert_jax.devices.kinds import Devices
    from bert_jax.fitting.fit import dry_run, fit
    from bert_jax.presets import config_name

    if options.dry_run:
        devices = Devices.named(options.devices) if options.devices else None
        command.show(dataclasses.asdict(dry_run(settings, devices)))
        return
    tune_process()
    job = options.coordinator_address, options.num_processes, options.process_id
    with hosts.joined(*job, options.join_timeout):
        summary = fit(settings, options.workdir or f"runs/{config_name(options.config)}")
    if hosts.is_leader():
        command.show(summary)


if __name__ == "__main__":
    command.run(main)
