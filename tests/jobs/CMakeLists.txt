lanewise_test(jobs lanewise_jobs)
