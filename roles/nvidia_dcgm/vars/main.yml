---
__nvidia_dcgm_variables:
  nvidia_dcgm_source: "{{ nvidia_dcgm_source }}"
  nvidia_dcgm_version: "{{ nvidia_dcgm_version }}"
  nvidia_dcgm_exporter_version: "{{ nvidia_dcgm_exporter_version }}"
