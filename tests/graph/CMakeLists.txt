lanewise_test(graph lanewise_graph)
