---
- name: Refuse a machine that is in service, or has credentials that you have neither kept nor removed
  gpunode.core.node_seal:
    image: "{{ __gpunode_common_plan.shared.image }}"
    keep: "{{ __image_seal_plan.keep }}"
    proxies: "{{ __image_seal_plan.proxies }}"
    signing_keys: "{{ __image_seal_plan.signing_keys }}"
    keep_credentials: "{{ __image_seal_plan.keep_credentials }}"
    remove_credentials: "{{ __image_seal_plan.remove_credentials }}"
  check_mode: true
  diff: false
  changed_when: false
  # One such host casts doubt on the choice of the others.
  any_errors_fatal: true
