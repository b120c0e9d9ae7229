from ._plan import plan as plan
