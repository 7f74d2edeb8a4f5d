module service

go 1.19

require seqport v0.0.0

replace seqport => ../../go
