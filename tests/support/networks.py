"""pgmpy, as the reference that the compiled plan is held to."""

from functools import cache

from services.bn.network import structure


def pgmpy_network(tables):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    nodes = structure()
    network = DiscreteBayesianNetwork([(parent, name) for name, node in nodes.items() for parent in node.parents])
    for name, node in nodes.items():
        values = tables[name].reshape(-1, len(node.states)).T
        states = {axis: list(nodes[axis].states) for axis in (name, *node.parents)}
        sizes = [len(states[parent]) for parent in node.parents]
        network.add_cpds(TabularCPD(name, len(node.states), values, list(node.parents) or None, sizes or None, states))
    return network


@cache
def published_network(path):
    from pgmpy.readwrite import BIFReader

    return BIFReader(str(path)).get_model()


def pgmpy_posterior(network, evidence, target):
    from pgmpy.inference import VariableElimination

    factor = VariableElimination(network).query([target], evidence, show_progress=False)
    return dict(zip(factor.state_names[target], factor.values.tolist(), strict=True))
