locals {
  base_name    = lower(trimspace(var.base))
  base         = local.bases[local.base_name]
  architecture = contains(["arm64", "aarch64"], lower(trimspace(var.architecture))) ? "arm64" : "x86_64"
  time         = formatdate("YYYYMMDD-hhmmss", timestamp())
  ami_name     = var.ami_name != "" ? var.ami_name : "gpunode-${local.base_name}-${local.architecture}-${local.time}"
  user         = var.ssh_username != "" ? var.ssh_username : local.base.user
  tags         = merge({ Name = local.ami_name }, var.tags)
}

build {
  source "source.amazon-ebs.gpu" {
    region        = var.region
    ami_name      = local.ami_name
    instance_type = var.instance_type != "" ? var.instance_type : local.builders[local.architecture]
    subnet_id     = var.subnet_id
    tags          = merge({ "gpunode:source_ami" = "{{ .SourceAMI }}" }, local.tags)
    run_tags      = local.tags

    source_ami = var.source_ami
    dynamic "source_ami_filter" {
      for_each = var.source_ami == "" ? [local.base] : []
      content {
        owners      = [source_ami_filter.value.owner]
        most_recent = true
        filters = {
          name         = source_ami_filter.value[local.architecture]
          architecture = local.architecture
        }
      }
    }

    launch_block_device_mappings {
      device_name           = local.base.device
      volume_type           = "gp3"
      iops                  = 3000 # with the throughput, what gp3's price includes
      throughput            = 125
      volume_size           = var.volume_size > 0 ? var.volume_size : local.base.size
      delete_on_termination = true
    }

    # The snapshot of a large base can outlast Packer's default wait.
    aws_polling {
      delay_seconds = 15
      max_attempts  = 480
    }

    ssh_username                          = local.user
    temporary_security_group_source_cidrs = var.ssh_cidrs
  }

  # Provisioners of your own go here: the bake ends with the seal.

  provisioner "ansible" {
    playbook_file = "${path.root}/../playbooks/bake.yml"
    host_alias    = "image"
    user          = local.user
    use_proxy     = false # Packer's SSH proxy breaks with OpenSSH 9 and with pipelining

    extra_arguments = concat(
      var.variables_file == "" ? [] : ["--extra-vars", "@${var.variables_file}"],
      # Only when given, since they would override the file's.
      length(var.keep_credentials) == 0 ? [] : ["--extra-vars", jsonencode({ image_seal_keep_credentials = var.keep_credentials })],
      length(var.remove_credentials) == 0 ? [] : ["--extra-vars", jsonencode({ image_seal_remove_credentials = var.remove_credentials })],
      ["--extra-vars", jsonencode({ gpunode_hosts = "image", image_seal_output = abspath(var.output) })],
    )
    ansible_env_vars = [
      "ANSIBLE_PIPELINING=true",
      "ANSIBLE_DISPLAY_SKIPPED_HOSTS=false",
      "ANSIBLE_CALLBACK_RESULT_FORMAT=yaml",
      # The builder is new, and its address has been some other machine's.
      "ANSIBLE_HOST_KEY_CHECKING=false",
      "ANSIBLE_SSH_COMMON_ARGS=-o UserKnownHostsFile=/dev/null -o ServerAliveInterval=30",
    ]
  }

  post-processor "manifest" {
    output = "${var.output}/packer.json"
  }
}
