from seqport.cli import main

raise SystemExit(main())
