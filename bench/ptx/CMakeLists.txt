lanewise_benchmark(ptx lanewise_ptx benchmark::benchmark)
