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
    linux) install -C -m 755 "$built/libppamltracer_preload.so" "$prefix/lib/" ;;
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
