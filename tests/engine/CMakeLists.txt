lanewise_add_folders(. arithmetic)
