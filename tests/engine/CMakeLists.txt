lanewise_test(engine lanewise_engine)
lanewise_add_folders(. arithmetic)
