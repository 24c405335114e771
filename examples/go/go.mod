module prepare

go 1.22
