---
argument_specs:
  main:
    short_description: Run exactly one nvidia-persistenced, whoever ships its unit
    options:
      nvidia_persistenced_on_conflict:
        description:
          - What to do when another unit runs the daemon.
          - V(adopt) lets that unit go on running it. C(nvidia-persistenced.service) then only starts that unit.
          - V(replace) has C(nvidia-persistenced.service) run it, and the other unit only start that one.
          - Naming V(adopt) later undoes V(replace).
          - V(fail) stops before any change and names both units.
        type: str
        choices: [adopt, replace, fail, Adopt, Replace, Fail, ADOPT, REPLACE, FAIL]
        default: adopt
