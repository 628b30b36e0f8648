target_sources(wick_parts PRIVATE cuda/absent.c)
