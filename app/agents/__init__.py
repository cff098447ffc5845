"""One package for each agent. The rest of ctxvet reaches them only through `registry` and `agent`."""
