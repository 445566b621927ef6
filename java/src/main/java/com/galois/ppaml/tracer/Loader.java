package com.galois.ppaml.tracer;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.concurrent.TimeUnit;

/** Loads the native library from the jar. Each class loader gets a copy of its own, as the JVM requires. */
@SuppressWarnings("restricted") // Loading a library is its job.
final class Loader {
    private static final String LIBRARY_PROPERTY = "ppamltracer.library";
    private static final String FOLDER_PROPERTY = "ppamltracer.tmpdir";

    private static boolean loaded;

    private Loader() {}

    /** Not a static initialiser, so that a failure keeps its message and can be put right. */
    static synchronized void load() {
        if (loaded) {
            return;
        }
        String library = System.getProperty(LIBRARY_PROPERTY);
        Path folder = Paths.get(System.getProperty(FOLDER_PROPERTY, System.getProperty("java.io.tmpdir")));
        try {
            if (library == null) {
                unpackAndLoad(folder.toAbsolutePath());
            } else {
                System.load(Paths.get(library).toAbsolutePath().toString());
            }
        } catch (IOException | UnsatisfiedLinkError cause) {
            String what = library != null
                    ? "cannot load " + library + ", which -D" + LIBRARY_PROPERTY + " names"
                    : "cannot unpack and load the native library in " + folder + "; set -D" + FOLDER_PROPERTY
                            + " to a writable folder that allows execution";
            throw (ConfigurationException) new ConfigurationException(what + " (" + cause + ")").initCause(cause);
        }
        loaded = true;
    }

    private static void unpackAndLoad(Path folder) throws IOException {
        String os = System.getProperty("os.name");
        String system = os.startsWith("Mac") ? "macos" : os.startsWith("Windows") ? "windows" : "linux";
        String platform = system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
        String name = System.mapLibraryName("ppamltracer_java");
        try (InputStream content = Loader.class.getResourceAsStream("/native/" + platform + "/" + name)) {
            if (content == null) {
                throw new ConfigurationException("this jar has no native library for " + platform
                        + "; build it on such a machine, or name one with -D" + LIBRARY_PROPERTY);
            }
            // Only we can write in it. A loaded library needs no file, so even a killed JVM leaves nothing.
            // Windows refuses to delete it, and there a later JVM does.
            removeEarlierCopies(folder, name);
            Path own = Files.createTempDirectory(folder, "ppamltracer");
            Path copy = own.resolve(name);
            try {
                Files.copy(content, copy);
                System.load(copy.toString());
            } finally {
                copy.toFile().delete();
                own.toFile().delete();
            }
        }
    }

    /** A recent copy may be about to be loaded, and one that is still in use cannot be deleted. */
    private static void removeEarlierCopies(Path folder, String name) {
        long recently = System.currentTimeMillis() - TimeUnit.MINUTES.toMillis(10);
        File[] earlier = folder.toFile().listFiles((parent, child) -> child.matches("ppamltracer[0-9]+"));
        for (File other : earlier == null ? new File[0] : earlier) {
            boolean isOld = !Files.isSymbolicLink(other.toPath()) && other.lastModified() < recently;
            if (isOld && new File(other, name).delete()) {
                other.delete();
            }
        }
    }
}
