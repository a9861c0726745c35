lanewise_benchmark(arithmetic lanewise_engine benchmark::benchmark)
