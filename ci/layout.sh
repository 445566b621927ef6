# The command and the C libraries, as a folder that can be moved anywhere.
# shellcheck shell=bash disable=SC2154

# build_command_and_libraries SYSTEM CARGO…
build_command_and_libraries() {
    local libraries=(-p ppamltracer-capi)
    [[ $1 != linux ]] || libraries+=(-p ppamltracer-preload)
    as_shipped "${@:2}" "${libraries[@]}"
    # Naming the Python crate gives both the same features, so the wheel and the command share what they depend on.
    "${@:2}" -p ppamltracer-cli -p ppamltracer-python --bin ppamltracer
}

# lay_out_preload BUILT FOLDER  also puts it under each name that glibc has for its processor. cli/src/preload.rs says why.
lay_out_preload() {
    local library=libppamltracer_preload.so platform platforms=(aarch64)
    install -C -m 755 "$1/$library" "$2/"
    if readelf --file-header "$1/$library" | grep -q X86-64; then
        platforms=(x86_64 haswell xeon_phi)
        mkdir -p "$2/ppamltracer/i686"
        cc -m32 -shared -nostdlib -x c /dev/null -o "$2/ppamltracer/i686/$library"
    fi
    for platform in "${platforms[@]}"; do
        mkdir -p "$2/ppamltracer/$platform"
        ln -sf "../../$library" "$2/ppamltracer/$platform/"
    done
}

# lay_out SYSTEM BUILT PREFIX COMMAND  takes the files from the folder BUILT. COMMAND is a ppamltracer that runs here.
lay_out() {
    local system=$1 built=$2 prefix=$3 command=$4 shared=libppamltracer.so soname=libppamltracer.so.0
    mkdir -p "$prefix"/{bin,include,lib,share/doc/ppamltracer}
    cp -R "$root/capi/include/ppaml" "$prefix/include/"
    cp "$root/LICENSE" "$prefix/share/doc/ppamltracer/"
    install -C -m 644 "$built/libppamltracer.a" "$prefix/lib/"
    case $system in
    windows)
        install -C -m 755 "$built"/ppamltracer.{exe,dll} "$prefix/bin/"
        install -C -m 644 "$built/libppamltracer.dll.a" "$prefix/lib/"
        return
        ;;
    macos) shared=libppamltracer.dylib soname=libppamltracer.0.dylib ;;
    linux) lay_out_preload "$built" "$prefix/lib" ;;
    esac
    install -C -m 755 "$built/ppamltracer" "$prefix/bin/"
    install -C -m 755 "$built/$shared" "$prefix/lib/$soname"
    ln -sf "$soname" "$prefix/lib/$shared"

    mkdir -p "$prefix"/share/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
    "$command" man "$prefix/share/man/man1"
    "$command" completions bash >"$prefix/share/bash-completion/completions/ppamltracer"
    "$command" completions zsh >"$prefix/share/zsh/site-functions/_ppamltracer"
    "$command" completions fish >"$prefix/share/fish/vendor_completions.d/ppamltracer.fish"

    local file
    mkdir -p "$prefix"/lib/{pkgconfig,cmake/ppamltracer}
    for file in pkgconfig/ppamltracer.pc cmake/ppamltracer/ppamltracerConfig{,Version}.cmake; do
        sed -e "s/@VERSION@/$(version)/" -e "s/@SONAME@/$soname/" "$root/capi/packaging/${file##*/}.in" >"$prefix/lib/$file"
    done
}
