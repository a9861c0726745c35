lanewise_test(target lanewise_target)
