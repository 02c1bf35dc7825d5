<?php
$file = dirname(__DIR__) . "/uploads/" . "visits";
if ($_SERVER["REQUEST_METHOD"] === "POST") {
    file_put_contents($file, "x", FILE_APPEND);
    echo filesize($file);
}
