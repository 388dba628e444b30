"""Which parser reads which sample."""

from apel.parsers.formats import (
    arc,
    blah,
    gridengine,
    htcondor,
    htcondor_pipe,
    lsf,
    pbs,
    slurm,
    slurm_fixed,
    slurm_jobcomp,
    slurm_json,
)
from tests.paths import RECORDED, ROOT, WRITTEN

CONDOR = RECORDED / "htcondor"
SLURM = ROOT / "tests/samples/slurm"
GE_JSON = ROOT / "tests/parsers/gridengine-9.jsonl"

SAMPLES = {
    gridengine.GridEngineLines: [RECORDED / "gridengine/accounting", *WRITTEN.glob("ge-*")],
    gridengine.GridEngineJson: [GE_JSON],
    htcondor.HistoryAds: [
        CONDOR / "spool/history",
        CONDOR / "tool-output/history.long",
        CONDOR / "per-job/history.10.0",
        CONDOR / "odd/history.26.0",
        *WRITTEN.glob("htcondor-*.history"),
    ],
    htcondor.BracketedAds: [CONDOR / "tool-output/six.long-new"],
    htcondor.JsonAds: [CONDOR / "tool-output/history.json", CONDOR / "tool-output/history.jsonl"],
    htcondor.XmlAds: [CONDOR / "tool-output/six.xml"],
    htcondor_pipe.PipeLines: [*CONDOR.glob("apel/pipe-*"), *WRITTEN.glob("htcondor-*.txt")],
    pbs.Pbs: [*WRITTEN.glob("pbs-*")],
    slurm.Slurm: [*RECORDED.glob("slurm/*.txt"), *WRITTEN.glob("slurm-*"), *SLURM.glob("*.sacct")],
    slurm_fixed.FixedWidth: [SLURM / "fixed-width.txt"],
    slurm_json.SacctJson: [SLURM / "sacct.json"],
    slurm_jobcomp.JobCompletions: [*SLURM.glob("*jobcomp.log")],
    arc.Arc: [ROOT / "tests/samples/arc/rows.jsonl"],
    lsf.Lsf: [*WRITTEN.glob("lsf-*")],
    blah.Blah: [CONDOR / "apel/ce-blah.txt", *WRITTEN.glob("blah-*")],
}
EACH = [(parser, path) for parser, paths in SAMPLES.items() for path in sorted(paths)]
NAMES = [path.name for _, path in EACH]
