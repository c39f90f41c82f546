"""``lossprior design``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

import lossprior as lp
from lossprior.cli import exports, output_options, planning, prior_options, regression_rows, tables
from lossprior.cli.notation import read_probability
from lossprior.cli.printing import Answer, aligned, sentences
from lossprior.cli.wording import in_options
from lossprior.errors import ImproperError, InputError
from lossprior.report.design_words import boundary_lines
from lossprior.report.display import quantile_headings

HELP = "Plan a study: its decision boundary, power, assurance and sample size."
_EXAMPLES = """examples:
  lossprior design --family bernoulli --n 24,6 --criterion "difference > 0" \\
      --control-belief 0.25 --control-c 40 --truth 0.25,0.25 --truth 0.6,0.25
  lossprior design --prior belief.json --n 12 --duration 1000 --failures 0 \\
      --criterion "P(survival(500) > 0.95) > 0.9" """
_CONTROL = {
    "prior": "FILE",
    "belief": "BELIEF",
    "c": "N",
    "parameter": "NAME=DISTRIBUTION",
    "robust": "WEIGHT",
    "vague": "DISTRIBUTION",
}


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLES
    parser.usage = "%(prog)s (--family FAMILY | --prior FILE) --n N --criterion RULE [options]"
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add = parser.add_argument_group("the study").add_argument
    add("--n", required=True, help="the final size; for two arms, as in 24,6")
    add(
        "--criterion",
        required=True,
        metavar="RULE",
        help=f"such as {planning.CRITERIA}; the chance is 0.95 by default. All must hold",
        **repeated,
    )
    add("--duration", type=float, metavar="TIME", help="when a life test stops")
    add("--row", metavar="NAME=VALUE,...", help="a regression's rows, taken in turn", **repeated)
    add("--interim", metavar="SUMMARY", help='each arm so far, as in "n=12,total=5"', **repeated)
    add = parser.add_argument_group("what to report").add_argument
    add(
        "--truth",
        metavar="VALUES",
        help='the power at 0.6,0.25 or "shape=2,scale=4000", with ; between arms; may repeat',
        **repeated,
    )
    add(
        "--truth-from",
        metavar="DISTRIBUTION",
        help='for assurance, once for each arm: such as "beta(12,8)", or a saved prior',
        **repeated,
    )
    add("--target", metavar="P", help="the least size with this power at each truth, or assurance")
    add("--failures", type=int, metavar="N", help="the least size that passes with so many")
    add("--boundary-at", metavar="Y,...", help="the second arm's outcomes in the boundary")
    add = parser.add_argument_group("simulation").add_argument
    add("--replications", type=int, metavar="N", help="the studies that are simulated")
    add("--seed", type=int, metavar="N", help="without one, every run is the same")
    add("--jobs", type=int, metavar="N", help="the number of processes; -1 is one a core")
    output_options.add_options(parser, is_design=True)
    exports.add_stating_options(parser)
    add = parser.add_argument_group("the second arm's prior (default: no belief)").add_argument
    for name, kind in _CONTROL.items():
        more: dict[str, Any] = {"type": float} if kind in ("N", "WEIGHT") else {}
        more |= {"action": "append"} if name == "parameter" else {}
        add(f"--control-{name}", metavar=kind, help=f"as --{name}", **more)


def _priors(args: Namespace, n_arms: int) -> list[lp.Prior]:
    first = exports.prior_from_options(**vars(args))
    given = {name: getattr(args, f"control_{name}") for name in _CONTROL}
    if n_arms == 1:
        if named := [name for name, value in given.items() if value is not None]:
            raise InputError(f"--control-{named[0]} is for a second arm. Give --n as in 24,6.")
        return [first]
    if args.formula is not None:
        raise InputError("A regression holds every arm. Give one --n, and the arms as --row.")
    own = Namespace(**exports.stating_defaults() | given)
    try:
        second = prior_options.saved_prior(own) if own.prior else None
        second = second or prior_options.build_prior(own, first.model)
        return [first, prior_options.made_robust(own, second)]
    except InputError as error:
        raise InputError("For the second arm: " + str(error)) from None


def _design(args: Namespace) -> lp.Design:
    sizes = planning.read_numbers(args.n, "--n")
    priors, n = _priors(args, len(sizes)), sizes
    if isinstance(priors[0].model, lp.Regression):
        if not args.row or sizes[0] % 1 or not 0 < sizes[0] <= 1e6:
            raise InputError('A regression needs a whole --n, and its rows, as in --row "arm=0".')
        rows = regression_rows.typed_rows(args.row, "--row", None)
        turns = [k % len(args.row) for k in range(int(sizes[0]))]
        n = {name: [column[k] for k in turns] for name, column in rows.items()}  # type: ignore[assignment]
    elif args.row:
        raise InputError("--row needs --formula.")
    rules = [planning.read_criterion(e, priors[0].names, len(priors)) for e in args.criterion]
    plan = lp.design(priors, n, rules, args.duration)
    for option, given in (("--interim", args.interim), ("--truth-from", args.truth_from)):
        if given and len(given) != len(priors):
            raise InputError(f"Give {option} once for each arm: {len(priors)}, not {len(given)}.")
    so_far = [planning.read_summary(each, "--interim") for each in args.interim]
    return plan.interim(*so_far) if so_far else plan


def run(args: Namespace) -> Answer:
    """Return the boundary if there is one, the chances that were asked for, and any sizes."""
    output_options.check_options(args)
    plan, truths = _design(args), list(map(planning.read_truth, args.truth))
    drawn = list(map(planning.read_drawn, args.truth_from))
    target = args.target and read_probability(args.target, "--target")
    effort = {"replications": args.replications, "rng": args.seed, "n_jobs": args.jobs}
    if plan.is_exact and any(each is not None for each in effort.values()):
        raise InputError("This design is exact. Leave --replications, --seed and --jobs out.")
    if args.seed is not None and args.seed < 0:
        raise InputError(f"--seed is a whole number from 0 up, not {args.seed}.")
    found: dict[str, Any] = {
        "n": len(plan.n) if args.row else plan.n,
        "duration": args.duration,
        "criteria": list(map(repr, plan.success)),
        "exact": plan.is_exact,
        "boundary": None,
        "power": [{"truth": each, **_chance(plan.power(*each, **effort))} for each in truths],
        "assurance": None,
        "sample_size": [],
        "notes": [],
    }
    is_over = bool(args.interim) and not any(plan.plan.sizes)
    if args.interim:
        found["so_far"] = _so_far(plan)
    if (plan.is_exact and not is_over) or args.boundary_at:
        at = args.boundary_at and planning.read_numbers(args.boundary_at, "--boundary-at")
        try:
            table = plan.boundary(at)
            found["boundary"] = table.to_dict("records")
        except ImproperError:
            found["notes"].append("For the boundary, give the second arm's --boundary-at.")
    if drawn or plan.is_exact or not (truths or args.failures is not None):
        try:
            found["assurance"] = _chance(plan.assurance(*drawn, **effort))
        except (ImproperError, InputError):
            if drawn or not (truths or found["boundary"] or args.failures is not None):
                raise
            found["notes"].append("The priors are too vague for assurance. Give --truth-from.")
    if is_over and found["assurance"]:  # With nothing to come, that is 0 or 1.
        found["succeeds"], found["assurance"] = found["assurance"]["chance"] > 0.5, None
        verdict = "succeeds" if found["succeeds"] else "does not succeed"
        found["notes"].append(f"The study is complete, and it {verdict}.")
    found["sample_size"] = _sizes(plan, target, truths, drawn, effort) if target else []
    if args.failures is not None:
        size = plan.sample_size(failures=args.failures)
        found["sample_size"].append({"failures": args.failures, "truth": None, **_size(size)})
    notes = _size_notes(found)
    if drawn:
        source = " and ".join(args.truth_from)
        notes.append(
            f"With truths from {source}, the assurance is {found['assurance']['chance']:.1%}."
        )
    output_options.write_design(args, plan, truths, notes, effort)
    return Answer(found, _blocks(found, plan))


def _so_far(plan: lp.Design) -> list[dict[str, Any]]:
    """Return each criterion's quantity on the data so far, and the chance that it is in range."""
    found = []
    for rule in plan.success:
        with suppress(ImproperError):
            arms = lp.joint(*plan.priors) if len(plan.priors) > 1 else plan.priors[0]
            quantity = arms.derive(rule.values)
            below = 1.0 if rule.below is None else quantity.cdf(rule.below)
            chance = below - (0.0 if rule.above is None else quantity.cdf(rule.above))
            points = quantile_headings(0.95)
            row = dict(zip(points, quantity.ppf(list(points.values())).tolist(), strict=True))
            found.append({"criterion": repr(rule), **row, "probability": float(chance)})
    return found


def _sizes(plan: lp.Design, target: Any, truths: list[Any], drawn: Any, effort: Any) -> list[Any]:
    """Return the size for each truth. A null among them has none, and that is no error."""
    found = []
    for truth in truths or [None]:
        arms = truth or drawn or None
        if len(truths) > 1 and not plan.plan.limit(plan.plan.truths(truth)[0]):
            note = "the criteria are false, so its chance of success is a type I error."
            found.append({"target": target, "truth": truth, "n": None, "note": note})
            continue
        try:
            size = _size(
                plan.sample_size(target, arms and (arms[0], arms)[len(arms) > 1], **effort)
            )
        except InputError as error:
            size = {"n": None, "note": in_options(error)}
        found.append({"target": target, "truth": truth, **size})
    if not any(each["n"] for each in found):
        raise InputError(" ".join(_size_notes({"sample_size": found})))
    return found


def _chance(chance: Any) -> dict[str, Any]:
    return {"chance": float(chance), "error": chance.error, "replications": chance.replications}


def _size(size: Any) -> dict[str, Any]:
    facts = {"chance": size.chance, "stable": size.is_stable, "from_which": size.from_which}
    return {"n": list(size) if isinstance(size, tuple) else int(size), **facts, "note": repr(size)}


def _truth_label(truth: list[Any]) -> str:
    if not isinstance(truth[0], dict):
        return ", ".join(f"{each:g}" for each in truth)
    return "; ".join(", ".join(f"{k}={v:g}" for k, v in each.items()) for each in truth)


def _size_notes(found: dict[str, Any]) -> list[str]:
    return [
        (f"At {_truth_label(e['truth'])}: " if e["truth"] else "")
        + "n = " * bool(e["n"])
        + e["note"]
        for e in found["sample_size"]
    ]


def _blocks(found: dict[str, Any], plan: lp.Design) -> list[str]:
    facts = {"model": repr(plan.priors[0].model)}
    for label, prior in zip(("prior", "second arm"), plan.priors, strict=False):
        own = prior.internals.construction.facts()
        facts[label] = "; ".join(value for name, value in own.items() if name != "model")
    sizes = found["n"] if isinstance(found["n"], tuple) else [found["n"]]
    facts["to come" if any(plan.plan.seen) else "n"] = ", ".join(f"{n:.15g}" for n in sizes)
    facts |= {} if found["duration"] is None else {"duration": f"{found['duration']:g}"}
    facts["success"] = " and ".join(found["criteria"])
    chances = [(f"power at {_truth_label(each['truth'])}", each) for each in found["power"]]
    chances += [("assurance", found["assurance"])] * bool(found["assurance"])
    lines = [
        [label, f"{each['chance']:.4f}" + f" ± {each['error']:.4f}" * (not plan.is_exact)]
        for label, each in chances
    ]
    so_far = [
        (row["criterion"], {k: v for k, v in row.items() if k != "criterion"})
        for row in found.get("so_far", ())
    ]
    notes = _size_notes(found)
    if chances and not plan.is_exact:
        notes.append(f"Each chance is from {chances[0][1]['replications']:,} simulated studies.")
    return [
        tables.description(facts),
        tables.labelled("on the data so far", so_far),
        aligned(boundary_lines(plan.plan, found["boundary"]), 0) if found["boundary"] else "",
        aligned(lines),
        sentences([*found["notes"], *notes]),
    ]
