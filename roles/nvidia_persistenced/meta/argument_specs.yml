---
argument_specs:
  main: &spec
    short_description: Run exactly one nvidia-persistenced, whoever ships its unit
    options:
      nvidia_persistenced_on_conflict:
        description:
          - What to do when another unit runs the daemon.
          - V(adopt) keeps that unit as the owner and makes the stock name a pass-through.
          - V(replace) gives the job to the stock unit and makes the other a pass-through. Naming V(adopt) later undoes it.
          - V(fail) stops before any change and names both units.
        type: str
        default: adopt
  plan: *spec
