from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_one_another_in_a_circle():
    """Imports inside functions count, and so do those that only a type checker follows."""
    graph = grimp.build_graph("yolov3", "nets", "utils", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # its CycleError names the circle
    assert order.index("utils.boxes") < order.index("yolov3.inference.detector")
