---
- name: Find a Python that is new enough
  ansible.builtin.raw: >-
    for python in /usr/bin/python3 /usr/bin/python3.1? /usr/bin/python3.[98]; do
    $python -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null && echo found=$python && break; done; true
  register: __gpunode_common_python
  changed_when: false
  check_mode: false

- name: Provide one where there is none
  when: "'found=' not in __gpunode_common_python.stdout"
  block:
    - name: Name the way to a newer Python
      ansible.builtin.fail:
        msg: >-
          This node has no Python 3.8 or later. On EL 8, set gpunode_install_python: true to have python3.12 installed
          beside the system's own (not in check mode), or run `dnf install python3.12` there.
      when: not gpunode_install_python | bool or ansible_check_mode

    - name: Install Python 3.12
      gpunode.core.node_python:
        proxy_environment: "{{ __gpunode_common_environment | to_json }}"

- name: Use it
  ansible.builtin.set_fact:
    ansible_python_interpreter: >-  # noqa: var-naming[no-role-prefix]
      {{ (__gpunode_common_python.stdout | regex_findall('found=(\S+)') + ['/usr/bin/python3.12']) | first }}
