"""The program in a builder VM, which drives buildah, skopeo and mkfs.erofs.

The server (src/image/builder_vm.cc) puts files in the job's folder and runs one phase at a time.
What a phase prints is the build's log, and it leaves its outcome in result.json.

    prepare     once, before the builder's own snapshot
    challenge   finds where each registry sends its clients to log in
    build       gets the image into the store. The server may then save the VM as the layer cache
    pack        writes the image as root.erofs, and reports its config
"""
