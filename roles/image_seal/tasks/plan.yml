---
- name: Plan the seal
  gpunode.core.node_plan:
    concern: seal
    shared: "{{ __gpunode_common_plan.shared }}"
    wishes:
      image_seal_keep: "{{ image_seal_keep }}"
      image_seal_keep_keys: "{{ image_seal_keep_keys }}"
      image_seal_remove_keys: "{{ image_seal_remove_keys }}"
      image_seal_keep_credentials: "{{ image_seal_keep_credentials }}"
      image_seal_remove_credentials: "{{ image_seal_remove_credentials }}"
      image_seal_output: "{{ image_seal_output }}"
      nvidia_driver_signing_key: "{{ nvidia_driver_signing_key | default('') }}"
      environment: "{{ __gpunode_common_environment }}"
  register: __image_seal_plan

- name: Rehearse
  ansible.builtin.import_tasks: rehearse.yml
