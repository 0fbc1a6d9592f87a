from diagtools.cli import main

raise SystemExit(main())
