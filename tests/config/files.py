"""Configuration files, and what each scheduler must make of them."""

import json
from typing import NamedTuple

import yaml

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
URL = "urlPrefix: 'http://127.0.0.1/x'"  # never called

TUTORIAL = f"""{HEADER}
profiles:
  - schedulerName: default-scheduler
    plugins:
      filter:
        disabled:
          - name: "*"
        enabled:
          - name: NodeResourcesFit
          - name: NodeName
      score:
        enabled:
          - name: NodeResourcesLeastAllocated
            weight: 2
          - name: ImageLocality
    pluginConfig:
      - name: NodeResourcesLeastAllocated
        args:
          resources:
            - {{name: cpu, weight: 3}}
            - {{name: memory, weight: 1}}
"""


class Refused(NamedTuple):
    text: str
    message: str  # part of Berth's


def file(body):
    return f"{HEADER}{body}\n"


def profile(fields):
    return file(f"profiles: [{{schedulerName: mine, {fields}}}]")


def plugins(points):
    return profile(f"plugins: {{{points}}}")


def args(plugin, fields):
    return profile(f"pluginConfig: [{{name: {plugin}, args: {{{fields}}}}}]")


def strategy(fields):
    return args("NodeResourcesFit", f"scoringStrategy: {{{fields}}}")


def shape(points):
    return strategy(
        f"type: RequestedToCapacityRatio, requestedToCapacityRatio: {{shape: {points}}}"
    )


def added(term):
    required = f"requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}"
    return args("NodeAffinity", f"addedAffinity: {{{required}}}")


def expression(fields):
    return added(f"{{matchExpressions: [{{{fields}}}]}}")


def spread(*constraints, defaulting="List"):
    listed = ", ".join(f"{{{each}}}" for each in constraints)
    return args(
        "PodTopologySpread", f"defaultingType: {defaulting}, defaultConstraints: [{listed}]"
    )


def extenders(*entries):
    return file(f"extenders: [{', '.join(f'{{{URL}, {each}}}' for each in entries)}]")


ZONES = "maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway"
ALL = "[{name: '*'}]"

BOTH_ACCEPT = {
    "header alone": HEADER,
    "json": json.dumps(yaml.safe_load(HEADER)),
    "nulls": file("profiles:\nextenders:\nleaderElection:\nparallelism:"),
    "scalars": file(
        "parallelism: 4\npercentageOfNodesToScore: 30\npodInitialBackoffSeconds: 2\n"
        "podMaxBackoffSeconds: 2.0\nenableProfiling: no\ndelayCacheUntilActive: on"
    ),
    "client": file("clientConnection: {qps: -1, burst: 5, contentType: application/json}"),
    "election": file("leaderElection: {leaseDuration: 1m30s, retryPeriod: 500ms, resourceName: a}"),
    "zero duration": file("leaderElection: {leaseDuration: 0s}"),
    "no election": file("leaderElection: {leaderElect: false, leaseDuration: 1s, resourceLock: x}"),
    "anchors": file(
        "profiles:\n- &a {schedulerName: a, percentageOfNodesToScore: 5}\n"
        "- {schedulerName: b, plugins: &p {score: {disabled: [{name: ImageLocality}]}}}\n"
        "- {schedulerName: c, plugins: *p}"
    ),
    "share of a profile": profile("percentageOfNodesToScore: 0") + "percentageOfNodesToScore: 40",
    "multiPoint weight": plugins("multiPoint: {enabled: [{name: ImageLocality, weight: 7}]}"),
    "multiPoint drops a weight": plugins("multiPoint: {enabled: [{name: TaintToleration}]}"),
    "multiPoint moves to the end": plugins(
        "multiPoint: {disabled: [{name: NodeName}], enabled: [{name: NodeName}]}"
    ),
    "multiPoint from nothing": plugins(
        f"multiPoint: {{disabled: {ALL}, enabled: [{{name: DefaultBinder}}, "
        "{name: NodeResourcesFit, weight: 4}, {name: PrioritySort}, {name: NodeAffinity}]}"
    ),
    "point moves to the front": plugins(
        "filter: {enabled: [{name: InterPodAffinity}, {name: NodePorts}]}"
    ),
    "point moves to the end": plugins(
        "filter: {disabled: [{name: NodeName}], enabled: [{name: NodeName}, {name: NodePorts}]}"
    ),
    "point from nothing": plugins(
        f"score: {{disabled: {ALL}, enabled: [{{name: ImageLocality}}, {{name: NodeAffinity}}]}}"
    ),
    "score weight wins": plugins(
        "multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}, "
        "score: {enabled: [{name: NodeAffinity, weight: 5}, {name: ImageLocality, weight: -2}]}"
    ),
    "first halves listed": plugins(
        "preFilter: {enabled: [{name: NodePorts}, {name: PodTopologySpread}]}, "
        "preScore: {enabled: [{name: TaintToleration}]}, "
        "preEnqueue: {enabled: [{name: DefaultPreemption}]}"
    ),
    "first halves off": plugins(f"preFilter: {{disabled: {ALL}}}, preScore: {{disabled: {ALL}}}"),
    "no preemption": plugins("postFilter: {disabled: [{name: DefaultPreemption}]}"),
    "unknown name disabled": plugins("score: {disabled: [{name: SelectorSpread}]}"),
    "unknown name configured": args("Coscheduling", "permitWaitingTimeSeconds: 10"),
    "args of a plugin with none": args("NodePorts", "any: thing"),
    "args with their kind": args(
        "InterPodAffinity",
        "apiVersion: kubescheduler.config.k8s.io/v1, kind: InterPodAffinityArgs, "
        "hardPodAffinityWeight: 0",
    ),
    "packing": strategy("type: MostAllocated, resources: [{name: example.com/gpu, weight: 5}]"),
    "shape": shape("[{utilization: 0, score: 10}, {utilization: 100, score: 0}]"),
    "ignored": args(
        "NodeResourcesFit", "ignoredResources: [a.io/b], ignoredResourceGroups: [c.io]"
    ),
    "added affinity": expression("key: cores, operator: Gt, values: ['4']"),
    "default constraints": spread(ZONES),
    "candidates": args("DefaultPreemption", "minCandidateNodesPercentage: 0"),
    "volumes": args("VolumeBinding", "bindTimeoutSeconds: 0"),
    "claims": args("DynamicResources", "filterTimeout: 3s"),
    "extenders": extenders(
        "filterVerb: f, prioritizeVerb: p, weight: 2, httpTimeout: 2s, ignorable: true",
        "bindVerb: b, managedResources: [{name: a.io/b, ignoredByScheduler: true}]",
        "preemptVerb: e, enableHTTPS: true, tlsConfig: {insecure: true, serverName: x}",
    ),
}

BOTH_REFUSE = {
    "empty": Refused("", "the file has 0 documents"),
    "not yaml": Refused(file("profiles: [a"), "line 4, column 1: not valid YAML"),
    "old version": Refused(HEADER.replace("v1", "v1beta3"), "apiVersion: must be"),
    "other kind": Refused("apiVersion: v1\nkind: ConfigMap", "kind: must be"),
    "unknown field": Refused(file("profile: []"), "profile: unknown field; did you mean profiles?"),
    "wrong case": Refused(file("Parallelism: 1"), "did you mean parallelism?"),
    "field twice": Refused(file("parallelism: 1\nparallelism: 2"), "line 4, column 1: the key"),
    "number as text": Refused(file("parallelism: '4'"), "expected a whole number, got text"),
    "no parallelism": Refused(file("parallelism: 0"), "parallelism: expected a whole number >= 1"),
    "share over 100": Refused(profile("percentageOfNodesToScore: 101"), "profiles[0].percentage"),
    "no backoff": Refused(file("podInitialBackoffSeconds: 0"), "podInitialBackoffSeconds: "),
    "backoff reversed": Refused(file("podInitialBackoffSeconds: 11"), "podMaxBackoffSeconds: "),
    "negative burst": Refused(file("clientConnection: {burst: -1}"), "clientConnection.burst: "),
    "rate of NaN": Refused(
        json.dumps(yaml.safe_load(file("clientConnection: {qps: .nan}"))), "expected a number"
    ),
    "no unit": Refused(file("leaderElection: {leaseDuration: '15'}"), "is not a duration"),
    "short lease": Refused(file("leaderElection: {leaseDuration: 10s}"), "over renewDeadline"),
    "negative retry": Refused(file("leaderElection: {retryPeriod: -1s}"), "must be positive"),
    "old lock": Refused(file("leaderElection: {resourceLock: endpoints}"), "must be leases"),
    "profile twice": Refused(
        file("profiles: [{schedulerName: a}, {schedulerName: a}]"), "profiles[1].schedulerName"
    ),
    "one of two unnamed": Refused(file("profiles: [{schedulerName: a}, {}]"), "needs a name"),
    "empty name": Refused(file("profiles: [{schedulerName: ''}]"), "profiles[0].schedulerName"),
    "unknown point": Refused(plugins("scores: {}"), "did you mean score?"),
    "unknown plugin": Refused(
        plugins("filter: {enabled: [{name: NodeResourceFit}]}"),
        "profiles[0].plugins.filter.enabled[0].name: unknown plugin 'NodeResourceFit' "
        "(load your own with --plugins); did you mean NodeResourcesFit?",
    ),
    "star enabled": Refused(plugins(f"multiPoint: {{enabled: {ALL}}}"), "unknown plugin '*'"),
    "plugin twice": Refused(
        plugins("filter: {enabled: [{name: NodeName}, {name: NodeName}]}"), "listed twice"
    ),
    "twice in multiPoint": Refused(
        plugins("multiPoint: {enabled: [{name: NodeName}, {name: NodeName}]}"), "listed twice"
    ),
    "wrong point": Refused(plugins("score: {enabled: [{name: NodePorts}]}"), "it runs at filter"),
    "no such first half": Refused(
        plugins("preScore: {enabled: [{name: ImageLocality}]}"), "is no preScore plugin"
    ),
    "no queue": Refused(plugins(f"queueSort: {{disabled: {ALL}}}"), "exactly one"),
    "no binder": Refused(plugins("bind: {disabled: [{name: DefaultBinder}]}"), "plugins.bind: "),
    "args twice": Refused(
        profile("pluginConfig: [{name: NodeAffinity}, {name: NodeAffinity}]"), "listed twice"
    ),
    "args of another kind": Refused(
        args("InterPodAffinity", "kind: NodeAffinityArgs"), "must be InterPodAffinityArgs"
    ),
    "unknown arg": Refused(args("NodeResourcesFit", "strategy: {}"), "mean scoringStrategy?"),
    "unknown strategy": Refused(strategy("type: MostRequested"), "args.scoringStrategy.type: "),
    "strategy without type": Refused(strategy("resources: [{name: cpu}]"), "required field type"),
    "heavy resource": Refused(
        strategy("type: MostAllocated, resources: [{name: cpu, weight: 101}]"), "1 to 100"
    ),
    "no shape": Refused(strategy("type: RequestedToCapacityRatio"), "needs requestedTo"),
    "empty shape": Refused(shape("[]"), "at least one point"),
    "falling shape": Refused(shape("[{utilization: 5}, {utilization: 5}]"), "must rise"),
    "high score": Refused(shape("[{score: 11}]"), "shape[0].score: "),
    "bad ignored name": Refused(args("NodeResourcesFit", "ignoredResources: ['a b']"), "names"),
    "slash in a group": Refused(args("NodeResourcesFit", "ignoredResourceGroups: [a/b]"), "prefix"),
    "balanced weight": Refused(
        args("NodeResourcesBalancedAllocation", "resources: [{name: cpu, weight: 2}]"), "must be 1"
    ),
    "affinity weight": Refused(args("InterPodAffinity", "hardPodAffinityWeight: 101"), "<= 100"),
    "no candidates": Refused(
        args("DefaultPreemption", "minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 0"),
        "cannot both be 0",
    ),
    "unknown operator": Refused(expression("key: a, operator: Is, values: [b]"), "the operator"),
    "In without values": Refused(expression("key: a, operator: In"), "with values"),
    "Gt of a word": Refused(expression("key: a, operator: Gt, values: [b]"), "one integer"),
    "bad label": Refused(expression("key: a, operator: In, values: ['b c']"), "not a valid label"),
    "unknown field deep down": Refused(expression("key: a, value: [b]"), "did you mean values?"),
    "field without a value": Refused(
        added("{matchFields: [{key: metadata.name, operator: In}]}"), "one value"
    ),
    "constraints under System": Refused(spread(ZONES, defaulting="System"), "defaultingType: List"),
    "constraint twice": Refused(spread(ZONES, ZONES), "share topologyKey"),
    "constraint with a selector": Refused(spread(f"{ZONES}, labelSelector: {{}}"), "labelSelector"),
    "bad topology key": Refused(spread(ZONES.replace("zone", "'a b'")), "valid topologyKey"),
    "negative bind timeout": Refused(args("VolumeBinding", "bindTimeoutSeconds: -1"), ">= 0"),
    "capacity shape": Refused(args("VolumeBinding", "shape: [{score: 1}]"), "args.shape: unknown"),
    "negative claim timeout": Refused(args("DynamicResources", "filterTimeout: -1s"), "negative"),
    "extender without weight": Refused(extenders("prioritizeVerb: p"), "extenders[0]: "),
    "two binders": Refused(extenders("bindVerb: b", "bindVerb: b"), "extenders[1].bindVerb: "),
    "manages cpu": Refused(extenders("managedResources: [{name: cpu}]"), "extended resource"),
    "managed twice": Refused(extenders(*["managedResources: [{name: a.io/b}]"] * 2), "twice"),
    "timeout as a number": Refused(extenders("httpTimeout: 30"), "extenders[0].httpTimeout: "),
    "key not base64": Refused(extenders("tlsConfig: {keyData: '!'}"), "tlsConfig.keyData: "),
    "insecure with a CA": Refused(
        extenders("tlsConfig: {insecure: true, caData: YQ==}"), "contradicts"
    ),
}

# The differences, which docs/differences.md explains.
ONLY_BERTH_ACCEPTS = {"tutorial": TUTORIAL}

ONLY_BERTH_REFUSES = {
    "two documents": Refused(f"{HEADER}---\n{HEADER}", "has 2 documents"),
    "name that no pod can give": Refused(file("profiles: [{schedulerName: My_Own}]"), "no pod can"),
    "bad lease name": Refused(file("leaderElection: {resourceName: a/b}"), "not a valid name"),
    "the cluster's own lease": Refused(
        profile("") + "leaderElection: {resourceName: kube-scheduler}", "--as-default"
    ),
    "url without a scheme": Refused(
        file("extenders: [{urlPrefix: 'localhost/x', filterVerb: f}]"), "urlPrefix must be like"
    ),
    "url with a bad port": Refused(
        file("extenders: [{urlPrefix: 'http://localhost:88888', bindVerb: b}]"), "urlPrefix must"
    ),
    "field other than the name": Refused(
        added("{matchFields: [{key: spec.podCIDR, operator: In, values: [a]}]}"), "metadata.name"
    ),
    "reserve without preBind": Refused(
        plugins("preBind: {disabled: [{name: VolumeBinding}]}"), "enable or disable it at both"
    ),
}
