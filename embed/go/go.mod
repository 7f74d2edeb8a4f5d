module seqport

go 1.19
