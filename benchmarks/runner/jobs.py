"""Whole embedding jobs and their peers, in turns. Each gives a table of means over the rounds."""

import json
import resource
import shutil
from statistics import mean
from typing import Any

from . import corpora
from .session import PEERS, Command, Session, read_json
from .tables import number, table

VECTOR_FLAGS = (
    "--width 100 --window 5 --min-count 5 --subsample 0.001 --epochs 2 --batch 4096 --decay --weight 0"
)
CLASSIFIER_FLAGS = "--text-words 0 --min-count 1 --lr 0.1 --classifier-lr 0.0001 --decay"
CLASSIFIER_PASSES = 20

# Its defaults stop far short of what it can do here, so the best of these counts.
FASTTEXT_FLAGS = [
    "-epoch 25 -lr 0.5",
    "-epoch 25 -lr 1",
    "-epoch 50 -lr 0.5",
    "-epoch 50 -lr 0.5 -wordNgrams 2",
]


class Absent(Exception):
    pass


class Failed(Exception):
    """The session has noted why."""


def output_of(session: Session, command: Command) -> str:
    finished = session.run(command)
    if not finished.succeeded:
        raise Failed
    return finished.output


def cpu_seconds(session: Session, command: Command) -> float:
    """Of the whole process, from its start until the vectors are written."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output_of(session, command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_of(session: Session, command: Command) -> dict[str, Any]:
    path = session.fresh_file()
    output_of(session, [*command, "--report", path])
    return read_json(path)


def main_job(session: Session, seed: int) -> Command:
    return [
        session.build / "bin/shared_embedding",
        "--device",
        "cpu",
        "--ranks",
        1,
        "--threads",
        1,
        "--seed",
        seed,
    ]


def word_vectors(session: Session, rounds: int) -> str:
    if not (session.has_module("gensim") and corpora.GCIDE.exists()):
        raise Absent("they need gensim, and Debian's dict-gcide")

    lines = corpora.dictionary_lines()
    text, vectors = session.scratch / "gcide.txt", session.scratch / "vectors.txt"
    training, _ = corpora.write_split(lines, text)

    gensim: Command = [session.python, "-B", PEERS / "peer_word2vec.py", vectors]
    runs: dict[str, list[dict[str, float]]] = {"Tandem": [], "gensim": []}

    for seed in range(rounds):
        files: Command = ["--text", text, "--save", session.scratch]
        ours = [*main_job(session, seed), *VECTOR_FLAGS.split(), *files]

        for name, command in (("Tandem", ours), ("gensim", [*gensim, "--text", training, "--seed", seed])):
            seconds = cpu_seconds(session, command)
            scores = json.loads(output_of(session, gensim).splitlines()[-1])
            runs[name].append({"CPU seconds": seconds, **scores})

    columns = list(runs["Tandem"][0])
    rows = [
        [name, *(number(mean(run[column] for run in own)) for column in columns)]
        for name, own in runs.items()
    ]
    return table(["Word vectors", *columns], rows)


def classifier(session: Session, rounds: int) -> str:
    if not (shutil.which("fasttext") and any(corpora.FORTUNES.glob("*.dat"))):
        raise Absent("it needs Debian's fasttext and fortunes")

    path, model = session.scratch / "fortunes.txt", session.scratch / "fasttext"

    def fasttext(flags: str, seed: int) -> float:
        files: Command = ["-input", path.with_suffix(".training"), "-output", model]
        output_of(
            session,
            [
                "fasttext",
                "supervised",
                *files,
                "-bucket",
                200_000,
                "-thread",
                1,
                "-seed",
                seed,
                *flags.split(),
            ],
        )

        words = output_of(
            session, ["fasttext", "test", f"{model}.bin", path.with_suffix(".held-out")]
        ).split()
        return float(words[words.index("P@1") + 1])

    rows = []
    for name, classes in (("All files", None), ("The ten largest", 10)):
        lines = corpora.fortune_lines(classes)
        corpora.write_split(lines, path)

        steps = CLASSIFIER_PASSES * len(lines) * 9 // 10 // 256
        flags: Command = [*CLASSIFIER_FLAGS.split(), "--steps", steps, "--labelled", path]

        ours = mean(
            report_of(session, [*main_job(session, seed), *flags])["accuracy"] for seed in range(rounds)
        )
        theirs = max(mean(fasttext(flags, seed) for seed in range(rounds)) for flags in FASTTEXT_FLAGS)
        rows.append([name, f"{len(lines):,}", str(steps), f"{ours:.3f}", f"{theirs:.3f}"])

    return table(["Fortunes", "Texts", "Steps", "Tandem's accuracy", "fastText's"], rows)


def clicks(session: Session, rounds: int) -> str:
    if not session.has_module("torchrec"):
        raise Absent("they need TorchRec")

    log = session.scratch / "clicks.txt"
    corpora.write_click_log(log, 200_000)

    programs: list[Command] = [
        [session.build / "bin/click_model", "--device", "cpu", "--ranks", 2, "--threads", 1],
        [session.python, "-B", PEERS / "peer_torchrec.py"],
    ]

    rows = []
    for batch in (256, 2048):
        flags: Command = ["--data", log, "--batch", batch, "--epochs", 3]
        turns = [[report_of(session, [*program, *flags]) for program in programs] for _ in range(rounds)]

        ours, theirs = (mean(1e3 / turn[side]["steps_per_second"] for turn in turns) for side in (0, 1))
        areas = [f"{report['auc']:.3f}" for report in turns[0]]
        rows.append(
            [str(batch), f"{number(ours)} ms", f"{number(theirs)} ms", f"{number(theirs / ours)}×", *areas]
        )

    return table(["DLRM's batch", "Tandem's step", "TorchRec's", "Speed", "Tandem's AUC", "TorchRec's"], rows)


ALL = {"vectors": word_vectors, "classifier": classifier, "clicks": clicks}
